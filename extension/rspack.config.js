// Module ids that do not depend on the checkout's path, so that every build gives the same bundle.
module.exports = { optimization: { moduleIds: 'natural' } };
