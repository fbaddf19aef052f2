project('consumer', 'c')

executable('consumer', 'consumer.c', dependencies: dependency('jackdaw', version: '>= 1.0'))
