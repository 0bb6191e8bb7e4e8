"""For tests whose judge is a program that has the host's defaults."""

#: With `-transforms none`, these are all that sets our defaults apart.
HOST_DEFAULTS = ["--no_replace_unk", "-max_length_ratio", 1.25]
HOST_OPTIONS = {"replace_unk": False, "max_length_ratio": 1.25}


def like_the_host(translate):
    """In a module, `translate = pytest.fixture(like_the_host)` puts them before each call's own flags."""

    def call(models, *flags, **options):
        try:
            return translate(models, *HOST_DEFAULTS, *flags, **options)
        finally:
            call.result = translate.result

    return call
