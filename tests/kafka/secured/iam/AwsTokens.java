import java.util.List;
import java.util.Map;
import javax.security.auth.callback.Callback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback;
import software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler;

/** Prints MSK IAM tokens for the keys and region in the environment, until it is ended. */
public final class AwsTokens {
  private AwsTokens() {}

  /** Signs several times a second, so that there is a token for every second. */
  public static void main(String[] args) throws Exception {
    IAMOAuthBearerLoginCallbackHandler handler = new IAMOAuthBearerLoginCallbackHandler();
    handler.configure(Map.of(), "OAUTHBEARER", List.of());
    while (true) {
      OAuthBearerTokenCallback callback = new OAuthBearerTokenCallback();
      handler.handle(new Callback[] {callback});
      System.out.println(callback.token().value());
      Thread.sleep(100);
    }
  }
}
