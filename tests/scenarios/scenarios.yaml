# What both SDKs must do alike. test_python.py runs this table, and so does typescript/test/scenarios.test.ts.
#
# A scenario starts in a folder that has its `host` files, with `box` made from its `sandbox` options.
# Names are Python's, and TypeScript turns them into camel case. The keys of a step:
#
#   call, args, with   a method, its arguments and its options. "$NAME.FIELD" stands for an earlier result
#   get                in place of a call, a property
#   as                 a name for the result
#   gives              the result. A mapping names only some fields, and {matches: REGEX} searches text or bytes
#   fails              the class of the error, or the name of its errno
#
# Besides `box` there are `Sandbox`, with `create`, and `host`, with `read`, and `next` for a watcher's event.

- name: a command gives its output and status
  steps:
    - {call: box.commands.run, args: [echo 42], gives: {stdout: "42\n", stderr: "", exit_code: 0, ok: true, signal: null}}
    - call: box.commands.run
      args: ["echo bad >&2; exit 3"]
      gives: {stderr: "bad\n", exit_code: 3, reason: exited, ok: false, usage: {output_bytes: 4}}
    - {call: box.commands.run, args: [kill -USR1 $$], gives: {exit_code: 138, signal: 10, reason: signaled}}
    - {call: box.commands.run, args: [[no-such-program]], gives: {exit_code: 127, message: {matches: no-such-program}}}

- name: a command takes arguments, input, variables and a folder
  sandbox: {env: {FIRST: "é 😀"}}
  steps:
    - {call: box.commands.run, args: [[printf, "%s|", "a b", "*", ""]], gives: {stdout: "a b|*||"}}
    - {call: box.commands.run, args: [[tr, a-z, A-Z]], with: {stdin: quiet}, gives: {stdout: QUIET}}
    - call: box.commands.run
      args: [echo $FIRST $SECOND $PWD]
      with: {env: {SECOND: a=b}, cwd: /tmp}
      gives: {stdout: "é 😀 a=b /tmp\n"}
    - {call: box.commands.run, args: ['printf "\377"'], gives: {stdout: "\uFFFD", stdout_bytes: {matches: '^\xff$'}}}

- name: each command has its own verdict
  steps:
    - {call: box.commands.run, args: [sleep 600], with: {timeout: 50ms}, gives: {reason: timeout, exit_code: 124}}
    - {call: box.commands.run, args: ["yes"], with: {max_output: 1K}, gives: {reason: output}}
    - {call: box.commands.run, args: ["while :; do :; done"], with: {cpu_time: 0.05}, gives: {reason: cpu-time}}
    - call: box.commands.run
      args: [[python3, -c, "import time; held = b'x' * 100_000_000; time.sleep(600)"]]
      with: {memory: 40M}
      gives: {reason: memory}
    - {call: box.commands.run, args: ["true"], with: {cpu_time: 10, memory: 40M}, gives: {ok: true}}

- name: a command can have a user and a terminal
  steps:
    - {call: box.commands.run, args: [id -u], with: {user: "1001"}, gives: {stdout: "1001\n"}}
    - {call: box.commands.run, args: ["test -t 1 && echo yes"], with: {pty: true}, gives: {stdout: "yes\r\n"}}
    - {call: box.commands.run, args: [[cat]], with: {pty: true}, gives: {ok: true}}
    - {call: box.commands.run, args: [test -t 1], gives: {exit_code: 1}}

- name: a background command is fed and killed
  steps:
    - {call: box.commands.run, args: [[cat]], with: {background: true, stdin: true}, as: cat}
    - {call: cat.send_stdin, args: [hello]}
    - {call: cat.close_stdin}
    - {call: cat.wait, gives: {stdout: hello, ok: true}}
    - {call: box.commands.run, args: [sleep 600], with: {background: true}, as: sleep}
    - {get: sleep.running, gives: true}
    - {call: sleep.kill}
    - {call: sleep.wait, gives: {reason: cancelled}}

- name: what a command has left is killed
  steps:
    - {call: box.commands.run, args: ["sleep 600 >/dev/null 2>&1 &"]}
    - {call: box.commands.list, gives: [{running: false, processes: 1}]}
    - {call: box.commands.kill_leftovers, gives: 1}
    - {call: box.commands.list, gives: []}

- name: a denial has its cause
  host: {tables/prices.csv: "tea,3\n"}
  sandbox: {ro: ["tables:/tables"]}
  steps:
    - {call: box.files.read, args: [/tables/prices.csv], gives: "tea,3\n"}
    - {call: box.files.write, args: [/tables/prices.csv, free], fails: EROFS}
    - call: box.commands.run
      args: [echo free >/tables/prices.csv]
      gives: {ok: false, denials: [{target: /tables/prices.csv, why: read-only, count: 1}], hints: {matches: denied}}

- name: a bad policy starts nothing
  steps:
    - {call: Sandbox.create, with: {memory: plenty}, fails: StartError}
    - {call: Sandbox.create, with: {no_such_key: 1}, fails: StartError}
    - {call: Sandbox.create, with: {binary: /no/such/program}, fails: StartError}

- name: files are written, listed, moved and removed
  steps:
    - {call: box.files.write, args: [a/b/c.txt, "é\n"], with: {mode: 384}}
    - {call: box.files.write, args: [a/b/c.txt, more], with: {append: true}}
    - {call: box.commands.run, args: [cat a/b/c.txt && ln -s b a/link], gives: {stdout: "é\nmore"}}
    - {call: box.files.stat, args: [a/link/c.txt], gives: {type: file, size: 7, mode: 384, link_target: null}}
    - {call: box.files.list, args: [a], gives: [{name: b, type: folder}, {name: link, type: symlink, link_target: b}]}
    - {call: box.files.read, args: [a/b/c.txt], with: {limit: 6}, fails: TooLarge}
    - {call: box.files.rename, args: [a/b/c.txt, d.txt]}
    - {call: box.files.read, args: [a/b/c.txt], fails: ENOENT}
    - {call: box.files.remove, args: [a], fails: ENOTEMPTY}
    - {call: box.files.remove, args: [a], with: {recursive: true}}
    - {call: box.files.exists, args: [a], gives: false}
    - {call: box.files.exists, args: [d.txt], gives: true}

- name: files and folders are uploaded and downloaded
  host: {in/one.txt: "1", in/deep/two.txt: "2"}
  steps:
    - {call: box.files.upload, args: [in, data]}
    - {call: box.files.upload, args: [in/one.txt, data/new/three.txt]}
    - {call: box.commands.run, args: [cat data/one.txt data/deep/two.txt data/new/three.txt], gives: {stdout: "121"}}
    - {call: box.files.download, args: [data, out]}
    - {call: host.read, args: [out/new/three.txt], gives: "1"}
    - {call: box.files.download, args: [data/deep/two.txt, in/one.txt]}
    - {call: host.read, args: [in/one.txt], gives: "2"}
    - {call: box.files.download, args: [missing, in/one.txt], fails: ENOENT}

- name: a folder is watched
  steps:
    - {call: box.files.make_dir, args: [logs/old]}
    - {call: box.files.watch, args: [logs], with: {recursive: true}, as: watcher}
    - {call: box.commands.run, args: [mkdir logs/old/new && rmdir logs/old/new]}
    - {call: host.next, args: [$watcher], gives: {kind: created, path: old/new, is_folder: true}}
    - {call: host.next, args: [$watcher], gives: {kind: removed, path: old/new}}
    - {call: box.files.watch, args: [missing], fails: ENOENT}

- name: cells keep their variables, in each language
  steps:
    - {call: box.run_code, args: [x = 21], gives: {text: null, ok: true, results: []}}
    - {call: box.run_code, args: ["print('hi'); x * 2"], gives: {text: "42", stdout: "hi\n", reason: finished}}
    - {call: box.run_code, args: [1 / 0], gives: {ok: false, error: {name: ZeroDivisionError, traceback: {matches: 1 / 0}}}}
    - {call: box.run_code, args: [let x = 1], with: {language: javascript}}
    - {call: box.run_code, args: [x + 1], with: {language: javascript}, gives: {text: "2"}}
    - {call: box.run_code, args: [x=3; cd /tmp], with: {language: bash}}
    - {call: box.run_code, args: [echo $x $PWD], with: {language: bash}, gives: {stdout: "3 /tmp\n"}}
    - {call: box.run_code, args: [x], gives: {text: "21"}}

- name: a cell that runs away is stopped
  sandbox: {preload: [time]}
  steps:
    - {call: box.run_code, args: [x = 1]}
    - {call: box.run_code, args: [time.sleep(600)], with: {timeout: 0.2}, gives: {reason: timeout, ok: false}}
    - {call: box.run_code, args: [import os; os._exit(1)], gives: {reason: crashed, state_lost: true}}
    - {call: box.run_code, args: [time.__name__], gives: {text: "'time'"}}

- name: contexts are apart
  steps:
    - {call: box.contexts.create, with: {workdir: /tmp, env: {WHO: second}}, as: second, gives: {language: python}}
    - {call: box.run_code, args: [import os; x = os.environ.get('WHO') + os.getcwd()], with: {context: $second}}
    - {call: box.run_code, args: [x], with: {context: $second.name}, gives: {text: "'second/tmp'"}}
    - {call: box.run_code, args: [x], gives: {error: {name: NameError}}}
    - {call: box.contexts.list, gives: [{name: $second.name}, {name: python}]}
    - {call: box.contexts.reset, args: [$second]}
    - {call: box.run_code, args: [x], with: {context: $second}, gives: {error: {name: NameError}}}
    - {call: box.contexts.remove, args: [$second]}
    - {call: box.contexts.list, gives: [{name: python}]}
    - {call: box.contexts.create, with: {program: /no/such/python}, fails: StartError}

- name: a DataFrame comes back as HTML and a plot as PNG
  steps:
    - call: box.run_code
      args: ["import pandas; df = pandas.DataFrame({'price': [3, 5]}); df"]
      gives: {results: [{is_value: true, html: {matches: "<th>price</th>"}, text: {matches: price}, png: null}]}
    - call: box.run_code
      args: ["df.plot(); import matplotlib.pyplot as plt; plt.show()"]
      gives: {results: [{is_value: false, png: {matches: '^\x89PNG'}}], images: [{matches: IEND}]}

- name: display gives each form
  steps:
    - call: box.run_code
      args:
        - |
          class Rich:
              def _repr_svg_(self): return "<svg/>"
              def _repr_markdown_(self): return "# hi"
              def _repr_json_(self): return {"n": [1]}
          display(Rich())
          7
      gives: {text: "7", results: [{svg: <svg/>, markdown: "# hi", json: {n: [1]}, html: null}, {text: "7", json: null}]}

- name: changes are listed, restored and applied
  host: {project/app.py: "old\n"}
  sandbox: {workspace: project}
  steps:
    - {call: box.snapshot, args: [clean], gives: clean}
    - {call: box.commands.run, args: [rm app.py]}
    - {call: box.diff, gives: [{status: D, path: {matches: /project/app.py$}, lines_added: null}]}
    - {call: box.restore, args: [clean]}
    - {call: box.diff, gives: []}
    - {call: box.commands.run, args: [echo new >>app.py; echo 1 >junk; echo 1 >run.log]}
    - {call: box.revert, args: [junk]}
    - {call: box.diff, with: {since: clean, stat: true}, gives: [{status: M, lines_added: 1}, {status: A}]}
    - {call: host.read, args: [project/app.py], gives: "old\n"}
    - {call: box.apply, with: {exclude: ["*.log"]}}
    - {call: host.read, args: [project/app.py], gives: "old\nnew\n"}
    - {call: host.read, args: [project/run.log], fails: ENOENT}
    - {call: box.commands.run, args: [echo evil >.envrc]}
    - {call: box.apply, fails: ApplyRefused}

- name: a fork has the files and the updates, and may change limits
  steps:
    - {call: box.files.write, args: [note, first]}
    - {call: box.update, with: {memory: 300M}}
    - {call: box.fork, as: same}
    - {call: box.fork, with: {memory: 100M}, as: small}
    - {call: small.files.write, args: [note, second]}
    - {call: box.snapshots, gives: []}
    - {call: box.close}
    - {call: box.status, fails: SandboxEnded}
    - {call: same.files.read, args: [note], gives: first}
    - {call: same.status, gives: {memory_limit: 314572800}}
    - {call: small.status, gives: {memory_limit: 104857600}}

- name: a detached sandbox outlives its client
  sandbox: {detach: true, lifetime: 10m, metadata: {user: "7"}}
  steps:
    - {call: Sandbox.create, with: {detach: true, lifetime: 10m, metadata: {user: "8"}}, as: other}
    - {call: box.run_code, args: [x = 21]}
    - {call: box.commands.run, args: ["echo before; read line; echo $line"], with: {background: true, stdin: true}, as: job}
    - {call: box.close}
    - {call: Sandbox.list, with: {metadata: {user: "7"}}, gives: [{id: $box.id, metadata: {user: "7"}}]}
    - {call: Sandbox.connect, args: [$box.id], as: again}
    - {get: again.metadata, gives: {user: "7"}}
    - {call: again.run_code, args: [x * 2], gives: {text: "42"}}
    - {call: again.commands.attach, args: [$job.id], as: joined}
    - {call: joined.send_stdin, args: ["after\n"]}
    - {call: joined.wait, gives: {stdout: "before\nafter\n", ok: true}}
    - {call: again.kill}
    - {call: Sandbox.connect, args: [$box.id], fails: SandboxNotFound}
    - {call: Sandbox.list, gives: [{id: $other.id}]}
    - {call: other.close}
    - {call: other.kill}
    - {call: Sandbox.list, gives: []}

- name: an old handle does not kill a newer sandbox of its name
  sandbox: {keep: shared, rm: true, detach: true, lifetime: 10m}
  steps:
    - {call: box.close}
    - {call: Sandbox.connect, args: [shared], as: joined}
    - {call: joined.kill}
    - {call: Sandbox.create, with: {keep: shared, rm: true, detach: true, lifetime: 10m}, as: newer}
    - {call: box.kill}
    - {call: joined.kill}
    - {call: newer.commands.run, args: ["true"], gives: {ok: true}}

- name: an unknown id is an error
  steps:
    - {call: Sandbox.connect, args: [nobody], fails: SandboxNotFound}
    - {call: Sandbox.list, gives: []}

- name: every client sees a pause
  sandbox: {detach: true, lifetime: 10m}
  steps:
    - {call: Sandbox.connect, args: [$box.id], as: second}
    - {call: box.pause}
    - {call: second.status, gives: {paused: true}}
    - {call: second.commands.run, args: ["true"], fails: SandboxPaused}
    - {call: second.resume}
    - {call: box.commands.run, args: ["true"], gives: {ok: true}}

- name: a fork of a joined sandbox has its policy
  sandbox: {detach: true, lifetime: 10m, memory: 200M, env: {WHO: first}}
  steps:
    - {call: box.files.write, args: [note, kept]}
    - {call: Sandbox.connect, args: [$box.id], as: joined}
    - {call: joined.fork, as: between}
    - {call: between.fork, as: copy}
    - {call: copy.commands.run, args: [cat note; echo " $WHO"], gives: {stdout: "kept first\n"}}
    - {call: copy.status, gives: {memory_limit: 209715200}}
