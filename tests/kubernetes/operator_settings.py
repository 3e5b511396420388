"""If a timer is running when its object is deleted, kopf looks again a minute later. Tests cannot wait for that."""

import kopf


@kopf.on.startup()
def hurry(settings, **_):
    settings.background.cancellation_polling = 2
