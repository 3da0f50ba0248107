def is_confident(dump, layouts):
    return False
