#!lua flags=allow-oom
-- Makes one change to the definitions, and writes the store's metadata, which a Redis that came back
-- empty has lost. It may run when Redis is full, so that a collector can start and drain it.
--
-- KEYS: the store's metadata, then the key to change, if any.
-- ARGV: the format, the number of shards, a new revision; then the command and its arguments.

if KEYS[2] then
  redis.call(ARGV[4], KEYS[2], unpack(ARGV, 5))
end
redis.call('HSETNX', KEYS[1], 'format', ARGV[1])
redis.call('HSETNX', KEYS[1], 'shards', ARGV[2])
redis.call('HSET', KEYS[1], 'revision', ARGV[3])
