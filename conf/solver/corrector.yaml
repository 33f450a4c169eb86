name: corrector
