#!/usr/bin/env node
module.exports = (text) => text.toUpperCase();
if (require.main === module) console.log(module.exports(process.argv[2]));
