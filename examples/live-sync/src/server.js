const fs = require("node:fs");
const http = require("node:http");

const file = require.resolve("./greeting.js");
let { greeting } = require(file);

// A sync replaces a file, so watch its folder, as nodemon does. The pause lets the new file be written.
/** @type {NodeJS.Timeout | undefined} */
let pause;
fs.watch(__dirname, () => {
  clearTimeout(pause);
  pause = setTimeout(reload, 20);
});

/** @returns {void} */
function reload() {
  delete require.cache[file];
  try {
    ({ greeting } = require(file));
    console.log("Reloaded:", greeting);
  } catch (error) {
    console.error(error);
  }
}

http.createServer((request, response) => response.end(greeting + "\n")).listen(3000);
