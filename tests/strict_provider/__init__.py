"""A loopback server that caches, signs reasoning and refuses requests as the providers do.

It is the independent judge of the requests that Prefixledger builds, so it imports nothing from
the product. It has never been compared with a hosted API: each rule comes from the source that
its comment names. A quoted sentence in place of a source is the provider's own error message.
"""
