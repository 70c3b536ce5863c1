"""`why`. `answer` joins the findings of the other modules with the `steps` that led there."""
