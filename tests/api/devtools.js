// devtools.js FILE: what the loader of Chrome's developer tools makes of a snapshot, as JSON.
// It needs the package heap-snapshot-toolkit in NODE_PATH, and exits with 77 without it.
const fs = require("node:fs");

let toolkit;
try {
    toolkit = require.resolve("heap-snapshot-toolkit");
} catch {
    process.exit(77);
}

import(toolkit).then(async ({ parse }) => {
    const snapshot = await parse(fs.createReadStream(process.argv[2], "utf-8"));
    const nodes = {};
    for (const all = snapshot.allNodes(); all.hasNext(); all.next()) {
        const node = all.item();
        nodes[node.name()] = { retained: node.retainedSize(), distance: node.distance() };
    }
    console.log(JSON.stringify({ total: snapshot.getStatistics().total, nodes }));
});
