# Any image with Node 22.19 or later, npm and a shell will do. The version is exact, so that a rebuild runs the same Node.
ARG BASE_IMAGE=node:24.16.0-slim

# What comes out of this stage is plain JavaScript, so an image for another architecture needs no emulation.
FROM --platform=$BUILDPLATFORM ${BASE_IMAGE} AS build
WORKDIR /app
COPY . .
# The compiler itself is an optional dependency of TypeScript, so those go only once it has run.
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund \
    && npm run build \
    && npm prune --omit=dev --omit=optional --ignore-scripts --no-audit --no-fund

FROM ${BASE_IMAGE}
# A number, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
EXPOSE 9092
ENTRYPOINT ["node", "/app/dist/main.js"]
CMD ["run"]
COPY --from=build /app/LICENSE /app/package.json /app/
COPY --from=build /app/dist /app/dist
COPY --from=build /app/node_modules /app/node_modules
