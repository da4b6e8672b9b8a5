"""One HTML file that says which model can be trusted, and how sure that is. It is made from the store alone.

    results (who is compared, with intervals) → sections (answer, tables, plots, galleries) → page

It may import `store`, `records` and `search`.
"""
