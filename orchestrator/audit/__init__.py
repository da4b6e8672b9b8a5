"""The report on predictions that any tool has made: from people's sheets to tables of predictions.

It imports no Ray, store or torch. `run.audit` is the way in.
"""
