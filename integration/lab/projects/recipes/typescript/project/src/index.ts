import express, { type Request, type Response } from "express";

const mark = "unedited";

const app = express();
app.get("/", (_request: Request, response: Response) => {
  response.send(mark);
});
app.listen(8080, () => console.log("listening"));
