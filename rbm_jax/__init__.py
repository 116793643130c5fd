"""How many hidden units does my data need?"""
