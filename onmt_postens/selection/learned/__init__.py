"""What is fitted on labelled lines: member weights, and the learned selector.

The features that these modules name are part of the selector file's format. Add new ones freely, but a
released one must keep its meaning.
"""
