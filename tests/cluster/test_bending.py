from segue import Agent, Middleware, Model, delegate
from segue.testing import call
from tests.support.scripts import Play, last
from tests.support.temporal import fresh_queue


async def test_each_worker_chooses_the_tenants_model_inside_the_turns_middleware(cluster):
    far, passed = fresh_queue(), []

    class Noting(Middleware):
        async def model(self, request, ctx, proceed):
            passed.append((ctx.deps, ctx.agent))
            return await proceed(request)

    def choose(ctx):
        return Model(Play(desk=[call("ask_clerk", request="Go"), last], clerk=[f"{ctx.owner} on {ctx.deps}"]))

    desk = Agent("desk", tools=[delegate(Agent("clerk"), queue=far)])
    await cluster.worker(desk, queue=far, deps="far", model=choose, middleware=[Noting()])
    home = await cluster.worker(desk, deps="home", model=choose, middleware=[Noting()])
    for owner in ("acme", "globex"):
        assert (await home.conversation(owner=owner).send("Hi")).text == f"{owner} on far"
    assert passed == [("home", "desk"), ("home", "clerk"), ("home", "desk")] * 2
