# From the repository's root: docker build -f deploy/Dockerfile -t tocsin:0.1.0 .

FROM node:24-slim AS build
WORKDIR /build/tocsin
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts && mkdir /build/empty

FROM node:24-slim
COPY --from=build /build/tocsin/package.json /opt/tocsin/
COPY --from=build /build/tocsin/node_modules /opt/tocsin/node_modules
COPY --from=build /build/tocsin/dist /opt/tocsin/dist
# A new Docker volume takes its owner from this folder.
COPY --from=build --chown=1000:1000 /build/empty /var/lib/tocsin
RUN ln -s /opt/tocsin/dist/cli/main.js /usr/local/bin/tocsin
# By number, so that Kubernetes can check runAsNonRoot.
USER 1000:1000
# The store is a folder inside the volume, whose root may hold lost+found.
ENV TOCSIN_STORE=/var/lib/tocsin/store TOCSIN_PROBE_LISTEN=0.0.0.0:7447
# Where a sidecar with targets keeps its own token, since the home folder may be read-only.
ENV XDG_STATE_HOME=/var/lib/tocsin/state
EXPOSE 7446 7447
HEALTHCHECK --start-period=1m CMD ["tocsin", "health"]
ENTRYPOINT ["tocsin"]
CMD ["serve"]
