# Until an attack's file chooses another. A user's attack gets the one that its class names.
defaults:
  - poisoning
