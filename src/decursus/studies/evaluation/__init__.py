"""Cross-validation: who is held out, the baselines to beat, and the errors of each."""
