from krkn_plugins.load.client import Client, Ending, Reply


class Nod(Client):
    schemes = ("nod",)
    operation = "NOD"

    async def invoke(self, user):
        return Reply(Ending.OK, "nodded")
