//! Reads `sasl.jaas.config`: a login module, a flag, options and a semicolon.

use std::{collections::HashMap, sync::LazyLock};

use anyhow::{Context, ensure};
use regex::{Captures, Regex};

use super::properties::Properties;

const EXPECTED: &str =
    r#"sasl.jaas.config must look like some.LoginModule required name="VALUE" other="VALUE";"#;

/// The options of the login module. A message never repeats the setting, which holds secrets.
pub fn options(config: &str) -> anyhow::Result<Properties> {
    static MODULE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[\w.$]+\s+(?i:required|requisite|sufficient|optional)").unwrap()
    });
    static OPTION: LazyLock<Regex> = LazyLock::new(|| {
        let value = r#""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+)"#;
        Regex::new(&format!(r"^\s*([\w.-]+)\s*=\s*(?:{value})")).unwrap()
    });
    let mut rest = &config[MODULE.find(config).context(EXPECTED)?.end()..];
    let mut options = HashMap::new();
    while let Some(option) = OPTION.captures(rest) {
        let (whole, [name, value]) = option.extract();
        let value = unescaped(value);
        ensure!(!value.contains('\0'), "sasl.jaas.config cannot hold a NUL character");
        options.insert(name.into(), value);
        rest = &rest[whole.len()..];
    }
    ensure!(matches!(rest.trim(), ";" | ""), EXPECTED);
    Ok(options.into())
}

/// The escapes of Java's `StreamTokenizer`, with which Kafka reads the setting.
fn unescaped(value: &str) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)").unwrap());
    let replacement = |escape: &Captures| match &escape[1] {
        "a" => "\x07".into(),
        "b" => "\x08".into(),
        "f" => "\x0c".into(),
        "n" => "\n".into(),
        "r" => "\r".into(),
        "t" => "\t".into(),
        "v" => "\x0b".into(),
        other => u8::from_str_radix(other, 8).map_or(other.into(), |c| char::from(c).to_string()),
    };
    ESCAPE.replace_all(value, replacement).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn password(options_text: &str) -> String {
        let options = options(&format!("a.b.PlainLoginModule required {options_text}")).unwrap();
        options.get("password").unwrap().into()
    }

    #[test]
    fn a_password_may_hold_what_the_syntax_uses() {
        assert_eq!(password(r#"username="u" password="a; b=\"c\" \\ 'd'";"#), r#"a; b="c" \ 'd'"#);
        assert_eq!(password(r#"password='x"y' username=u ;"#), r#"x"y"#);
        assert_eq!(password(r#"username="password=no"password = bare-word;"#), "bare-word");
        assert_eq!(password(r#"password="\101\t";"#), "A\t");
    }

    #[test]
    fn a_malformed_setting_is_refused_without_being_repeated() {
        for config in [r#"M required password="hunter2;"#, r#"password="hunter2";"#] {
            assert_eq!(options(config).err().unwrap().to_string(), EXPECTED);
        }
    }
}
