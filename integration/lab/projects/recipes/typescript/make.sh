#!/usr/bin/env bash
set -euo pipefail
# A lock file without addresses would make `npm ci` ask for each package's metadata.
export npm_config_cache=$TMPDIR/cache npm_config_omit_lockfile_registry_resolved=false npm_config_audit=false

(cd project && npm install --ignore-scripts && rm -r node_modules)
mkdir added
cp project/package*.json added
(cd added && npm install --ignore-scripts --save-exact dayjs@1.11.13 && rm -r node_modules)

# npm's cache names each tarball by the digest in the lock file.
node - <<'END'
const fs = require("fs"), path = require("path");
for (const { resolved, integrity } of Object.values(require("./added/package-lock.json").packages)) {
  if (!resolved) continue;
  const [algorithm, digest] = integrity.split("-"), hex = Buffer.from(digest, "base64").toString("hex");
  const folder = path.join(process.env.npm_config_cache, "_cacache/content-v2", algorithm);
  fs.cpSync(path.join(folder, hex.slice(0, 2), hex.slice(2, 4), hex.slice(4)), "mirror" + new URL(resolved).pathname);
}
END
