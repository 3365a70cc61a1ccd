// The ceiling for an ordinary Express app: it parses the body and keeps nothing.
import express from 'express';

express()
  .post('/webhooks/:id', express.json(), (_request, response) => response.status(202).json({}))
  .listen(process.env.PORT, '127.0.0.1', () => console.log('Ready'));
