# taskloom with git and Node.js, which the presets need. docs/deploying.md says how to run it.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /built

FROM node:22-bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl git git-lfs openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 990 --create-home --home-dir /var/lib/taskloom taskloom
# Add the tools that your project's checks need here, or in an image that starts from this one.
COPY --from=build /built/bin/taskloom /usr/local/bin/
USER taskloom
WORKDIR /var/lib/taskloom
VOLUME /var/lib/taskloom
ENTRYPOINT ["tini", "--"]
CMD ["taskloom", "run"]
