defaults:
  - default

app_name: fgnn
template: |
  fgnn trains graph neural networks under attack, and records one result.json a run.

  To start:  python run.py +sweeps=quickstart
  One run:   python run.py dataset=cora model=f_grand attack=metattack attack.rate=0.25 seed=0
  A grid:    python run.py -m dataset=cora model=f_grand,grand seed=0,1,2
  A table:   python run.py +sweeps=table1 dataset=cora
  Results:   fgnn report outputs

  `fgnn run` is the same as `python run.py`. Add `--cfg job` to see a run's settings.

  == Sweeps: +sweeps=NAME ==
  ${fgnn_sweeps:}

  == Choices ==
  $APP_CONFIG_GROUPS
  == Settings ==
  $CONFIG
