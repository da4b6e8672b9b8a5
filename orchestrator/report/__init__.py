"""One HTML file that says which model can be trusted, and how sure that is.

    comparison (entries, with intervals)     ┐
    results (a sweep's records)              ┴→ sections → blocks → document → HTML, CSV, LaTeX, PDF

`page` lists the sections of a sweep's report, and `predictions` those that need nothing but predictions.
It may import `store`, `records` and `search`.
"""
