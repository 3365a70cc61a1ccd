FROM node:24-slim AS build
WORKDIR /app
# A clone has a lock file and the source. The installed package has neither, and is built already.
COPY package*.json ./
# `prepare` would build, and the source is not here yet.
RUN if [ -f package-lock.json ]; then npm ci --include=dev --ignore-scripts; fi
COPY . .
RUN if [ -d src ]; then npm run build; fi
# The tools go. AWS's client is no longer optional, so it is installed.
RUN npm pkg delete devDependencies peerDependenciesMeta && npm install --ignore-scripts
# COPY keeps the modes that a strict umask gave the files, and the service does not run as their owner.
RUN chmod -R a+rX package.json dist && chmod a+x dist/bundle/cli.js

FROM node:24-slim
ENV NODE_ENV=production HOST=0.0.0.0 PORT=8080
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/bundle/cli.js /usr/local/bin/a2a-inbox
# A new volume takes the owner of the folder that it is mounted on.
RUN mkdir /archive && chown node:node /archive
USER node
EXPOSE 8080
CMD ["a2a-inbox", "serve"]
