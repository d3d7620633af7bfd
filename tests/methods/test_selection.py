import numpy as np
from sklearn.feature_selection import f_classif
from sklearn.svm import SVC

from tests.helpers import REGISTRY, make_data, plan_sweep
from tlbench import Labels
from tlbench.evaluation.features import build_task_rows


def test_feature_selection_ranks_by_training_f_scores_and_svm_weights():
    sweep = plan_sweep(make_data(features=300), "anova-svm")
    design = sweep.design
    rows = build_task_rows(design, sweep.tuner)
    mask = design.fold_generator.build_fold(design.y, 0).train
    X = rows.X[mask]
    y = design.y[mask]
    for name, scores in (
        ("anova-svm", f_classif(X, y)[0]),
        ("weight-svm", abs(SVC(kernel="linear", tol=1e-8).fit(X, y).coef_[0])),
    ):
        selected = REGISTRY.methods[name].fit(rows.after(name), Labels(mask, y), k=20)(rows)
        assert (selected == rows.X[:, np.argsort(-scores)[:20]]).all()
