// What every framework's fake model says.
export const PORT = Number(process.argv[2]);
export const QUESTION = 'Which city?';

/** The answer in pieces. One comes twice, which is no duplicate. */
export const piecesFor = (city) => ['Flight ', '2', '2', '4 ', `to ${city}`];

export const announce = () => console.log('Listening');
