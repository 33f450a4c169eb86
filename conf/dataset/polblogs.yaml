name: polblogs
_target_: fgnn.data.published.load
source: polblogs
