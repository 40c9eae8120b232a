"""The short form as it is written: `name when Condition for D until Condition for D.`"""
