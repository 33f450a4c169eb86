defaults:
  - default

app_name: fgnn
template: |
  fgnn trains graph neural networks under attack, and records one result.json a run.

  To start:  fgnn run +sweeps=quickstart
  One run:   fgnn run dataset=cora model=f_grand attack=metattack attack.rate=0.25 seed=0
  A grid:    fgnn run -m dataset=cora model=f_grand,grand seed=0,1,2
  A table:   fgnn run +sweeps=table1 dataset=cora
  Results:   fgnn report outputs

  In a checkout, `python run.py` is the same. Add `--cfg job` to see a run's settings.

  == Sweeps: +sweeps=NAME ==
  ${fgnn_sweeps:}

  == Choices ==
  $APP_CONFIG_GROUPS
  == Settings ==
  $CONFIG
