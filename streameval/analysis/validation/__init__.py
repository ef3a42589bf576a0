"""The validation report: may this model go live?"""
