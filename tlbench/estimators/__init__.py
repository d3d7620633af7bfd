"""scikit-learn estimators over the solvers, usable without the rest of tlbench."""
