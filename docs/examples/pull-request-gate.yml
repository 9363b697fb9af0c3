# For .github/workflows/. Fails a pull request whose reassignment Kafka would reject, or which loses
# rack coverage, changes an RF or overfills a disk. The runner needs rackplan on its PATH.
#
# kafka/cluster.json is the output of `rackplan snapshot`. If the runner can reach the cluster,
# give --bootstrap-server in its place.
name: Review reassignments

on:
  pull_request:
    paths:
      - kafka/reassignments/*.json

permissions:
  contents: read

jobs:
  compare:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
        with:
          # The first parent of a pull request's merge commit is the branch that it merges into.
          fetch-depth: 2
          persist-credentials: false
      - name: Dry-run each new or changed plan
        shell: bash
        run: |
          git diff -z --name-only --diff-filter=d HEAD^ HEAD -- 'kafka/reassignments/*.json' |
            xargs -0 -r -I PLAN rackplan compare kafka/cluster.json --plan=PLAN --with-optimal \
              --format markdown --exit-code >>"$GITHUB_STEP_SUMMARY"
