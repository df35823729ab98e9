# NOT BUILT: no Docker engine has run this file.
# From the repository's root: docker build -f deploy/Dockerfile .
FROM node:26-slim AS package
WORKDIR /source
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm pack --ignore-scripts
# Keeps the locked versions of the dependencies and required peers, some of which are also development dependencies.
RUN npm pkg delete devDependencies && npm prune --ignore-scripts \
  && mkdir node_modules/countersign && tar -xzf countersign-*.tgz --strip-components=1 -C node_modules/countersign \
  && chmod +x node_modules/countersign/dist/server/cli/bin.js \
  && ln -s ../countersign/dist/server/cli/bin.js node_modules/.bin/countersign

FROM node:26-slim
ENV NODE_ENV=production
WORKDIR /app
COPY --from=package /source/node_modules node_modules
RUN echo '{ "type": "module" }' > package.json
# Put your own configuration, graphs and dependencies in its place.
COPY deploy/countersign.config.ts ./
USER node
EXPOSE 4000
HEALTHCHECK CMD ["node", "--eval", "fetch('http://127.0.0.1:4000/readyz').then((answer) => process.exit(answer.ok ? 0 : 1))"]
# No shell or npx comes between, so that SIGTERM reaches the service.
ENTRYPOINT ["node_modules/.bin/countersign"]
CMD ["serve", "--host", "0.0.0.0"]
