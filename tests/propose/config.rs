//! The config file, as it is saved and as it is mistyped.

use crate::{assert_has, process::Run, site::Site};

#[test]
fn a_mistake_is_named_and_nothing_is_written() {
    for (config, expected) in [
        ("kep = 3", "line 2: unknown field `kep`"),
        ("\n[triggers]\nleader_skew = '5%'", "line 4: unknown field `leader_skew`"),
        ("[trigger]", "unknown field `trigger`"),
        ("request.max-move = 3", "[request]: unknown key `max-move`"),
        ("request.out = 'x'", "unknown key `out`"),
        ("request.max-bytes = '1,5TB'", "invalid value '1,5TB' for `max-bytes`"),
        ("request.tolerance = 0.05", "with its % sign"),
        ("request.rebalance = 'no'", "`rebalance` takes true or false"),
        ("request.topics = false", "`topics` takes text or a number"),
        ("request.topics = ['a', 'b']", "`topics` takes one value"),
        ("request.fan-out = -1", "expected a number from 0 to 1000"),
        ("request.bandwidth = 0", "expected a rate from 1kB/s"),
        ("request.only-to = []", "`only-to` is empty"),
        ("request = { leaders-only = true, remove-broker = 1 }", "cannot be used with"),
        ("request.add-broker = '7=a'", "name it in `fill-brokers`"),
        ("triggers.disk-skew = 20", "line 2: expected a percentage"),
        ("keep = 0", "line 2: `keep` takes a whole number above 0"),
        ("keep = '3'", "line 2: `keep` takes a whole number above 0, without quotes"),
        ("version = '1'", "line 2: `version` takes a whole number, without quotes"),
        ("keep\u{a0}= 3", "line 2: there is a no-break space"),
        ("```", "line 2: this is a Markdown code fence"),
        ("request.max\u{2013}moves = 3", "line 2: there is a typographic dash"),
        ("request.rebalance = True", "line 2: write true or false, in lower case"),
        ("request.max-bytes = 5TB", "line 2: text, a range or a figure with a unit needs quotes"),
        ("triggers.rack-violations = 'true'", "takes true or false, without quotes"),
        ("fill-brokers = 7", "line 2: `fill-brokers` takes a list in square brackets"),
        (
            "webhook = { url-env = 'X', retries = -1 }",
            "line 2: `retries` takes a whole number of 0",
        ),
        ("request.exclude-topics = 'a,b'", "no topic's name can hold ','"),
        ("request.zone-pattern = '(\\w{1,150})'", "compiles to more than the limit"),
        ("version = 2\nnovelty = 1", "version 2; this rackplan reads 1"),
        ("diff-file = 'cluster.json'", "also uses for something else"),
        ("metrics-file = './rackplan.toml'", "also uses for something else"),
        ("diff-file = 'x'\nmetrics-file = 'x'", "also uses for something else"),
        ("[webhook]", "give one of `url-env` and `url-file`"),
        ("webhook.url-file = 'absent'", "`url-file`: cannot read it"),
        ("webhook.url-file = 'cluster.json'", "must be one line that begins with https"),
    ] {
        let site = Site::skewed(config);
        let message = site.expect_error();
        assert_has(&message, "rackplan.toml: ");
        assert_has(&message, expected);
        assert!(!site.path("proposals").exists(), "{config}");
    }
}

#[test]
fn the_folder_is_required() {
    let site = Site::skewed("");
    site.write("rackplan.toml", "version = 1");
    assert_has(&site.expect_error(), "missing field `folder`");
}

#[test]
fn a_url_in_the_wrong_place_is_not_quoted_back() {
    for key in ["webhook", "webhook.url", "webhook.url-env", "webhook.url-file", "request.goals"] {
        for quote in ["'", ""] {
            let site = Site::skewed(&format!("{key} = {quote}https://127.0.0.1/T0/s3cret{quote}"));
            let message = site.expect_error();
            assert!(!message.contains("s3cret"), "{message}");
        }
    }
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let site = Site::skewed("name = 'zürich' # eu\n[request]\ntopics = '''\nhot'''");
    site.expect_new();
    let crlf = site.read("rackplan.toml").replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [crlf.into_bytes(), marked.into_bytes(), utf16] {
        site.write("rackplan.toml", bytes);
        site.expect("unchanged");
    }
}

#[test]
fn a_folder_name_cannot_steer_the_terminal() {
    let site = Site::skewed("");
    site.write("rackplan.toml", r#"folder = "a\u001b[2J\u202e\nb""#);
    let text = site.command().success();
    assert_has(text.lines().next().unwrap(), r"a\u{1b}[2J\u{202e}\nb");
    let json = site.command().args(["--format", "json"]).success();
    assert_has(&json, r"a\u001b[2J\u202e\nb");
}

#[test]
fn volume_sizes_come_from_the_cluster_table_unless_the_flag_gives_them() {
    let site = Site::skewed("[cluster]\nlog-dir-capacity = ['/d0=1TB', '2:/d9=250GB']");
    site.edit(|cluster| cluster["brokers"][1]["log_dirs"] = serde_json::json!([{"path": "/d0"}]));
    assert_has(&site.expect_error(), "names 2:/d9, but the log directories are: /d0");
    site.command().args(["--log-dir-capacity", "/d0=1TB"]).success();

    site.configure("[cluster]\nlog-dir-capacity = { '/d0' = 'large' }");
    assert_has(&site.expect_error(), "[cluster]: invalid value '/d0=large'");
}
