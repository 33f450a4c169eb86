# @package _global_
# Graph classifiers under 1, 2 and 5 flips in each graph, and what hash and vote certifies.
# docs/results/graphs.md has the findings.
hydra:
  mode: MULTIRUN
  sweeper:
    name: graphs
    title: Graph classification
    metric: test_acc,certified_test_acc,clean_test_acc,exact_share
    report:
      sections: [results, plots]
    params:
      protocol: evasion
      dataset.split_seed: 0,1,2
      dataset: nci1,mutagenicity
      train.lr: 0.01
      train.weight_decay: 0
      train.patience: null
      train.epochs: 60
    factors:
      entries:
        - {model: gin, train.epochs: 100}
        - {model: gcn, model.hidden: 32, model.layers: 4, model.dropout: 0}
        # A dropout on one-hot atoms would delete them.
        - {model: [f_grand, grand], model.hidden: 32, model.input_dropout: 0, model.dropout: 0}
        # A lower order also diffuses less by the time T, and so does order 1 that stops earlier.
        - {model: grand, solver.T: 2, model.hidden: 32, model.input_dropout: 0, model.dropout: 0}
        - {model: gin, defense: hash_vote}
      attacks:
        - attack: worst_case
          attack.flips: 5,2,1  # the largest leaves the others in the cache
