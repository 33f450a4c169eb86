name: pubmed
_target_: fgnn.data.published.load
source: pubmed
