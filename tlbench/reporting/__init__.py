"""Tables, figures and reports of evaluation results."""
