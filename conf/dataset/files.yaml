# Your own graph. docs/own-data.md has the formats, the layouts and the keys.
name: files
_target_: fgnn.data.files.load
