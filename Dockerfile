FROM rust:1.95-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends cmake libclang-dev libkrb5-dev libsasl2-dev libssl-dev pkg-config zlib1g-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libgssapi-krb5-2 libsasl2-modules-gssapi-mit libssl3 libstdc++6 tzdata zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /installed/bin/rackplan /usr/local/bin/rackplan
COPY LICENSE /usr/share/doc/rackplan/LICENSE
USER 10001:10001
ENTRYPOINT ["rackplan"]
CMD ["--help"]
