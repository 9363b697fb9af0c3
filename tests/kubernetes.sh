#!/usr/bin/env bash
# Applies the Kubernetes examples to a real API server on the loopback interface, in a namespace that
# holds pods to the "restricted" standard. conda-forge has the programs, as etcd, kubernetes-server and
# kubernetes-client. KUBERNETES_PORT is the first of three ports.
set -euo pipefail
examples=$(cd "$(dirname "$0")/../docs/examples" && pwd)
port=${KUBERNETES_PORT:-19443}
scratch=$(mktemp -d)
servers=()
trap 'kill -KILL "${servers[@]}"; wait 2>/dev/null; rm -rf "$scratch"' EXIT
cd "$scratch"

client=http://127.0.0.1:$((port + 1))
etcd --data-dir data --listen-client-urls "$client" --advertise-client-urls "$client" \
  --listen-peer-urls "http://127.0.0.1:$((port + 2))" >etcd.log 2>&1 &
servers+=($!)
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
openssl genrsa -out accounts.key 2048 2>/dev/null
kube-apiserver --etcd-servers "$client" --bind-address 127.0.0.1 --secure-port "$port" --cert-dir . \
  --advertise-address 127.0.0.1 --endpoint-reconciler-type none --token-auth-file tokens.csv \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
  --service-account-issuer https://127.0.0.1 --service-cluster-ip-range 10.0.0.0/24 >server.log 2>&1 &
servers+=($!)

ask() {
  kubectl --kubeconfig /dev/null --cache-dir cache --server "https://127.0.0.1:$port" \
    --certificate-authority apiserver.crt --token "$token" "$@"
}
until ask get --raw /readyz >/dev/null 2>&1; do
  ((SECONDS < 120)) || { tail etcd.log server.log >&2; exit 1; }
  sleep 1
done
for example in deployment cronjob; do
  ask create namespace "$example"
  ask label namespace "$example" pod-security.kubernetes.io/warn=restricted
  ask --namespace "$example" --warnings-as-errors apply --validate=strict -f "$examples/$example.yaml"
done
