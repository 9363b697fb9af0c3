# Show the recipes
default:
    @just --list

# Run the tests, with real Kafka and Chromium
test *args:
    tests/run {{args}}

# Run the tests that need no Java, browser or Prometheus
test-fast *args:
    tests/run --fast {{args}}

# Run the formatters, linters and validators
lint:
    .ci/lint

# Run the real-Kafka tests on 3.9, where moves complete by other rules
test-kafka-3-9:
    KAFKA_VERSION=3.9.1 tests/run --test kafka

# Run the optimiser's property tests on ten times as many clusters
soak:
    RACKPLAN_SEEDS=10 tests/run --lib optimise

# Fuzz one reader; `cargo fuzz list` names them. Needs cargo-fuzz and nightly Rust
fuzz target seconds="60":
    cargo +nightly fuzz run {{target}} -- -dict=fuzz/kafka.dict -max_total_time={{seconds}}

# Start a loopback Kafka cluster, one broker for each rack label
kafka-up *racks:
    tests/kafka/harness/kafka.sh up {{racks}}

# Stop that cluster and delete its data
kafka-down:
    tests/kafka/harness/kafka.sh down

# Measure planning and sizing, beside Kafka's --generate logic
bench *args:
    cargo bench --bench bench -- {{args}}

# Give the Kubernetes examples to a real API server; needs etcd, kube-apiserver and kubectl
test-kubernetes:
    tests/kubernetes.sh

# Time `apply` on real brokers, against the throttle and the prediction
bench-throttle:
    tests/run --test kafka -- operations::benchmark --ignored --nocapture

# Run a plan for 1,000,000 partitions against a simulated cluster
bench-apply:
    cargo test --release --lib a_million_partitions -- --ignored --nocapture

# Build a tarball and a Debian package in target/dist, then install and try each in a temporary folder
dist:
    .ci/setup build
    cargo build --locked --release
    packaging/dist target/release/rackplan target/dist
    tests/packages.sh target/dist

# Install from the packaged crate and from git, outside the checkout
test-install:
    tests/install.sh

# Rewrite the schemas, the flag reference, the worked examples and the manual's sample output
bless:
    for name in snapshot policy check plan compare capacity can-stop restart-order place top; do cargo run --release -q -- generate schema $name > docs/schemas/$name.json; done
    cargo run --release -q -- generate openapi > docs/openapi.json
    cargo run --release -q -- generate flags > docs/flags.md
    RACKPLAN_BLESS=1 tests/run --test manual
