FROM node:24-slim
WORKDIR /app
COPY src src
USER 1000
CMD ["node", "--watch", "src/server.js"]
