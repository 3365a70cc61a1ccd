FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
# `prepare` would build, and the source is not here yet.
RUN npm ci --include=dev --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
COPY workers workers
RUN npm run build
RUN npm prune --omit=dev --ignore-scripts

FROM node:24-slim
ENV NODE_ENV=production HOST=0.0.0.0 PORT=8080
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/src/cli/main.js /usr/local/bin/a2a-inbox
# A new volume takes the owner of the folder that it is mounted on.
RUN mkdir /archive && chown node:node /archive
USER node
EXPOSE 8080
CMD ["a2a-inbox", "serve"]
