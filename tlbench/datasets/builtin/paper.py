"""The design of the DI-SVM paper (Zhou, Li, Cox and Lu, arXiv:1903.11020), from its Tables 2 to 5."""

# Experiment → its study, and the sample count of each of its two conditions.
EXPERIMENTS = {
    "A": ("ds007", 39),
    "B": ("ds007", 38),
    "C": ("ds007", 40),
    "D": ("ds008", 26),
    "E": ("ds101", 42),
    "F": ("ds102", 52),
}
TASKS = (
    *("A->B", "B->A", "A->C", "C->A", "B->C", "C->B", "A->D", "D->A", "E->F", "F->E"),
    *("B&C->A", "A&C->B", "A&B->C"),
)
VOXEL_COUNT = 228_546
GRID_SHAPE = (91, 109, 91)
