// Loaded into the npm that makes a lock file, so that it starts no program but git. Despite --ignore-scripts, npm
// installs and prepares a dependency from git or a folder whenever it packs one, which runs that dependency's code.
const childProcess = require('child_process');
const path = require('path');

const { spawn } = childProcess;
childProcess.spawn = (program, args, options) =>
  path.basename(program) === 'git'
    ? spawn(program, args, options)
    : spawn('/bin/sh', ['-c', ':'], { stdio: options?.stdio });
