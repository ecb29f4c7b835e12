const http = require("node:http");
const { greeting } = require("./greeting.js");

http.createServer((request, response) => response.end(greeting + "\n")).listen(3000);
