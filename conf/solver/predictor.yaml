name: predictor
