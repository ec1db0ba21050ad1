// Records what the bundle was built from, so that a test can tell without Node when it is stale.
const { createHash } = require('node:crypto');
const fs = require('node:fs');

const sources = ['package.json', ...fs.readdirSync('src').map(name => `src/${name}`)];
const digest = path =>
  createHash('sha256').update(fs.readFileSync(path, 'utf8').replaceAll('\r\n', '\n')).digest('hex');
const stamp = Object.fromEntries(sources.sort().map(path => [path, digest(path)]));
fs.writeFileSync('built-from.json', JSON.stringify(stamp, null, 2) + '\n');
